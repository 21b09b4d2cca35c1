"""JSON bodies, within the limits that JSON files have too."""

from typing import IO, Any

from rest_framework.exceptions import ParseError
from rest_framework.parsers import JSONParser

from landmarking.errors import UnreadableFile
from landmarking.formats.texts import read_json


class LimitedJson(JSONParser):
    def parse(self, stream: IO[Any], media_type: str | None = None, parser_context: Any = None) -> Any:
        try:
            body = read_json(stream.read())
        except UnreadableFile as error:
            raise ParseError(str(error)) from error
        if not isinstance(body, dict):
            raise ParseError("The body must be a JSON object.")
        return body
