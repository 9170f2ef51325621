"""A file that comes from the browser in chunks, since Jupyter drops a message of over 10 MB."""

from opscope_engine.errors import InvalidError
from opscope_engine.memory import check_room


class Upload:
    def __init__(self) -> None:
        self._data = bytearray()

    def add(self, offset: int, total: int, chunk: bytes | memoryview) -> bytes | None:
        """The whole file, once its last chunk is here. A chunk at offset 0 begins another."""
        if offset == 0:
            self.drop()
            check_room(total)
        if offset != len(self._data) or offset + len(chunk) > total:
            self.drop()
            raise InvalidError("a part of the upload was lost. Choose the file again")
        self._data += chunk
        if len(self._data) < total:
            return None
        data = bytes(self._data)
        self.drop()
        return data

    def drop(self) -> None:
        self._data = bytearray()
