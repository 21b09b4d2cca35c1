"""Video clips: their frames, upright and with their true times, and a copy that browsers can play."""

from __future__ import annotations

import io
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import IO

import numpy as np

from analytics.arrays import ByteArray
from analytics.lazy import av
from landmarking.errors import UnreadableFile
from landmarking.formats.image import Preview
from landmarking.formats.polygons import check_count

# Naming them keeps FFmpeg from reading a playlist, which would make it open other files and addresses.
CONTAINERS = "mov,mp4,matroska,webm,avi"
MAX_SECONDS = 300
MAX_READING_SECONDS = 1800  # for a helper, which goes through every frame
MAX_FRAMES = 18_000
MAX_FRAME_PIXELS = 4096 * 4096
# On the longer side: of the frames that are tracked and annotated, and of those that are played.
WORKING_PX, PREVIEW_PX = 1920, 960
# Opening a clip decodes a frame, and any later one may claim another size. Decoders pad a frame, hence the margin.
DECODING = {"max_pixels": str(2 * MAX_FRAME_PIXELS)}
MILLISECOND = Fraction(1, 1000)


@dataclass(frozen=True)
class Frame:
    """`time_s` counts from the first frame, in whole milliseconds. Its pixels are made only when they are asked for."""

    time_s: float
    decoded: av.VideoFrame
    pixel_aspect: float
    converter: av.video.reformatter.VideoReformatter  # the clip's, since a new one costs more than a frame

    def size(self, longest: int = WORKING_PX) -> tuple[int, int]:
        """Its upright width and height."""
        return self._stored_size(longest)[:: -1 if self._matrix[0, 0] == 0 else 1]  # type: ignore[return-value]

    def image(self, longest: int = WORKING_PX) -> ByteArray:
        """Upright RGB, as a player shows it."""
        width, height = self._stored_size(longest)
        pixels = self.converter.reformat(
            self.decoded, width, height, "rgb24", interpolation="AREA", threads=1
        ).to_ndarray()
        (a, b), (c, d) = self._matrix
        if a == 0:
            pixels, a, d = pixels.swapaxes(0, 1), c, b
        return np.ascontiguousarray(pixels[::d, ::a], dtype=np.uint8)

    def _stored_size(self, longest: int) -> tuple[int, int]:
        size = np.array([self.decoded.width * self.pixel_aspect, self.decoded.height])
        width, height = np.maximum(2 * np.rint(size * min(longest / size.max(), 1) / 2), 2).astype(int).tolist()
        return width, height

    @property
    def _matrix(self) -> np.ndarray:
        """Phones store frames as the sensor lay, with the turn, and for some the mirroring, that shows them upright."""
        stored = self.decoded.side_data.get("DISPLAYMATRIX")
        if stored is None:
            return np.eye(2, dtype=int)
        matrix = np.frombuffer(bytes(stored), np.int32).reshape(3, 3)[:2, :2].astype(float)
        is_upright = abs(matrix[0, 0]) >= abs(matrix[0, 1])
        return np.where(np.eye(2, dtype=bool) == is_upright, np.where(matrix < 0, -1, 1), 0)


class Clip:
    """Use `open_clip`. Its frames can be gone through once, and only one is in memory at a time."""

    def __init__(self, container: av.container.InputContainer) -> None:
        if not container.streams.video:
            raise UnreadableFile("It holds no video.")
        self._container, self._stream = container, container.streams.video[0]
        if self._stream.codec_context is None:
            raise UnreadableFile("Its video is in a format that cannot be decoded.")
        self._stream.thread_type = "AUTO"
        self._stream.codec_context.options = dict(DECODING)
        if not self._stream.width:  # the decoder would not look at its first frame
            raise UnreadableFile(f"It is damaged, or has more than {MAX_FRAME_PIXELS:,} pixels a frame.")
        check_count(self._stream.width * self._stream.height, MAX_FRAME_PIXELS, "pixels a frame")
        own = self._stream.duration and self._stream.time_base and self._stream.duration * self._stream.time_base
        # As its header says; 0 where it does not.
        self.duration_s = float(own or (container.duration or 0) / av.time_base)
        self._check_length(self.duration_s, self._stream.frames)

    @staticmethod
    def _check_length(seconds: float, n_frames: int) -> None:
        if seconds > MAX_SECONDS or n_frames > MAX_FRAMES:
            raise UnreadableFile(
                f"It is longer than {MAX_SECONDS // 60} minutes or {MAX_FRAMES:,} frames, which is the limit. Trim it."
            )

    def check_packets(self) -> None:
        """A header may not tell the length, or not truly. This finds it without decoding, and uses the clip up."""
        start_s = None
        for number, packet in enumerate(self._container.demux(self._stream)):
            time_s = float((packet.pts or 0) * (packet.time_base or 0))
            start_s = time_s if start_s is None else start_s
            self._check_length(time_s - start_s, number)

    def __iter__(self) -> Iterator[Frame]:
        aspect, step_s = float(self._stream.sample_aspect_ratio or 1), 1 / float(self._stream.guessed_rate or 30)
        start_s, last_ms, first_size, converter = None, -1, None, av.video.reformatter.VideoReformatter()
        for number, decoded in enumerate(self._container.decode(self._stream)):
            # AVI keeps no time for a frame, only a rate.
            time_s = number * step_s if decoded.pts is None or self._container.format.name == "avi" else decoded.time
            start_s = time_s if start_s is None else start_s
            last_ms = max(round(1000 * (time_s - start_s)), last_ms + 1)
            self._check_length(last_ms / 1000, number + 1)
            frame = Frame(last_ms / 1000, decoded, aspect, converter)
            if frame.size() != (first_size := first_size or frame.size()):
                raise UnreadableFile("Its frames change size part of the way through. Save the parts separately.")
            yield frame
        if start_s is None:
            raise UnreadableFile("It is damaged or cut short.")
        last_s = float((decoded.duration or 0) * (decoded.time_base or 0))
        # The header's duration may count from before the first frame, and to the end of the sound.
        if max(start_s, 0) + last_ms / 1000 + last_s < 0.95 * self.duration_s - 0.5:
            raise UnreadableFile("It is damaged or cut short.")

    def seek(self, time_s: float) -> Frame | None:
        """Jump to the frame at this time. None where the file's index or times do not lead to it."""
        first = next(iter(self))
        if self._container.format.name == "avi" or first.decoded.pts is None or not self._stream.time_base:
            return None
        start_s = first.decoded.time
        self._container.seek(int((start_s + max(time_s - 0.5, 0)) / self._stream.time_base), stream=self._stream)
        for decoded in self._container.decode(self._stream):
            if decoded.pts is not None and (at_s := round(1000 * (decoded.time - start_s)) / 1000) >= time_s:
                return replace(first, time_s=at_s, decoded=decoded) if at_s == time_s else None
        return None


@contextmanager
def open_clip(file: IO[bytes]) -> Iterator[Clip]:
    """Raises UnreadableFile, on opening or while its frames are read."""
    try:
        allowed = {"format_whitelist": CONTAINERS}
        container = av.open(file, "r", options=DECODING, container_options=allowed, metadata_errors="ignore")
    except (av.FFmpegError, OSError) as error:
        raise UnreadableFile("It is not an MP4, MOV, MKV, WebM or AVI video, or it is cut short.") from error
    with container:
        try:
            yield Clip(container)
        except av.FFmpegError as error:
            raise UnreadableFile("It is damaged or cut short.") from error


def frame_image(file: IO[bytes], time_s: float) -> ByteArray:
    """The frame that has exactly this `Frame.time_s`."""
    with open_clip(file) as clip:
        if frame := clip.seek(time_s):
            return frame.image()
    file.seek(0)
    with open_clip(file) as clip:
        for frame in clip:
            if frame.time_s == time_s:
                return frame.image()
    raise UnreadableFile(f"It has no frame at {time_s:g} s.")


class ClipWriter:
    """Writes RGB frames as WebM, each at its own time. The file holds nothing else: no sound and no metadata."""

    def __init__(self, file: IO[bytes]) -> None:
        self._container = av.open(file, "w", format="webm", options={"fflags": "+bitexact"})
        self._stream: av.VideoStream | None = None

    def add(self, image: ByteArray, time_s: float) -> None:
        if self._stream is None:
            height, width = image.shape[:2]
            # A key frame twice a second lets a player step and seek at once.
            options = {"deadline": "realtime", "cpu-used": "-10", "g": "15", "crf": "10", "qmax": "30"}
            # Each frame is said to last a millisecond. Any longer than the true gap, and a seek lands a frame early.
            stream = self._container.add_stream("libvpx", rate=1000, options=options)
            assert isinstance(stream, av.VideoStream)
            stream.width, stream.height, stream.bit_rate = width, height, 4 * width * height
            stream.time_base = stream.codec_context.time_base = MILLISECOND
            # The encoder's threads spin while they wait for each other, which on busy cores is a hundred times slower.
            stream.thread_count = 1
            self._stream = stream
        frame = av.VideoFrame.from_ndarray(image, format="rgb24")
        frame.pts, frame.time_base = round(1000 * time_s), MILLISECOND
        self._container.mux(self._stream.encode(frame))

    def close(self) -> None:
        if self._stream:
            self._container.mux(self._stream.encode())
        self._container.close()


def preview_clip(data: bytes) -> Preview:
    """Every frame at its own time, so that the tracked points fit. The size given is that of the tracked frames."""
    with open_clip(io.BytesIO(data)) as clip:
        clip.check_packets()
    out = io.BytesIO()
    with open_clip(io.BytesIO(data)) as clip, closing(ClipWriter(out)) as writer:
        for frame in clip:
            writer.add(frame.image(PREVIEW_PX), frame.time_s)
    return Preview(out.getvalue(), "video/webm", *frame.size())
