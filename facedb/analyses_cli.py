"""`facedb analyse`: statistics on a table, with no database."""


def main(argv: list[str]) -> int:
    raise NotImplementedError
