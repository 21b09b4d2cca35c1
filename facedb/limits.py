"""Stated limits on what may be sent. Each lies well above what scanners and studies produce."""

MAX_FILE_BYTES = 2 * 1024**3  # one uploaded file, a zip included
MAX_SCAN_BYTES = 10**9  # one clip, or one mesh with its textures
MAX_UNPACKED_BYTES = 50 * 1024**3  # the contents of one zip
MAX_FILES = 10_000  # in one upload, counting those inside zips
MAX_TABLE_BYTES = 500 * 10**6  # of landmarks, which are read piece by piece
MAX_WHOLE_TABLE_BYTES = 100 * 10**6  # of subjects, or of an upload's files
MAX_TOKEN_DAYS = 366
