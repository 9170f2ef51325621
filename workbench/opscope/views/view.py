"""The base of our widgets. `frontend/src/messages.ts` is the other end of its messages."""

import sys
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import AbstractContextManager, ExitStack, nullcontext
from dataclasses import dataclass
from functools import cache, partial
from importlib.resources import files
from typing import Any, ClassVar, TypeVar

import anywidget
import ipywidgets
import traitlets
from PIL.Image import Image

from opscope.views.previews import png_text
from opscope_engine.errors import InvalidError, OpscopeError

Buffer = bytes | memoryview
Handler = TypeVar("Handler", bound=Callable[..., Any])


@dataclass(frozen=True)
class Reply:
    """What a command returns when it has binary buffers to send beside its JSON."""

    data: Any
    buffers: Sequence[Buffer] = ()


def command(handler: Handler) -> Handler:
    """Let the browser call a method: `_select` is the command `select`.

    The command's arguments come as keywords, with `buffers` among them if it has any. The method returns JSON data
    (which has no NaN, Inf or integer above 2**53: send those as text), a `Reply`, or a `Future` of either.
    """
    handler.is_command = True  # type: ignore[attr-defined]
    return handler


def error_text(error: BaseException) -> str:
    """An error as a widget shows it."""
    kind = type(error).__name__
    return f"{kind}: {error}" if isinstance(error, OpscopeError) else f"Unexpected {kind}: {error}"


def let_messages_out() -> None:
    """ipykernel sends on a thread that busy Python code holds up for milliseconds. Flushing waits for that thread."""
    if hasattr(sys.stdout, "pub_thread"):
        sys.stdout.flush()


@cache
def _static(name: str) -> str:
    return (files("opscope.views") / "static" / name).read_text(encoding="utf-8")


class WithOwnLayout(ipywidgets.DOMWidget):
    """ipywidgets makes a `Layout` widget for each widget, and would leave it registered for ever."""

    _own_layout: ipywidgets.Layout | None = None

    def open(self) -> None:
        if "layout" not in self._trait_values:
            self._own_layout = self.layout
        super().open()

    def close(self) -> None:
        super().close()
        if self._own_layout is not None:
            self._own_layout.close()


class View(anywidget.AnyWidget, WithOwnLayout):
    """A widget drawn by the bundle of `frontend/src/<_bundle>/`. It shows state and takes commands."""

    _bundle: ClassVar[str]

    def __init__(self, **traits: Any) -> None:
        self._esm = _static(f"{self._bundle}.js")
        self._css = _static(f"{self._bundle}.css")
        self._lock = threading.RLock()
        """Guards what is on show, since cells, commands and the run arrive on different threads.

        A document's observers take locks of their own, so nothing sets its traits while holding this one.
        """
        self._on_close = ExitStack()
        super().__init__(**traits)
        self.on_msg(self._dispatch)

    def close(self) -> None:
        """End the view's work, and let go of its tensors."""
        # A widget whose constructor refused its arguments is closed too, when it is collected.
        if getattr(self, "comm", None) is not None:
            self._on_close.close()
            self._release()
        super().close()

    def _release(self) -> None:
        """Drop what the view holds. Called when it is first closed, after the callbacks of `_on_close`."""

    def _subscribe(self, source: traitlets.HasTraits, handler: Callable[[Any], None], *names: str) -> None:
        """Observe these traits until the view is closed."""
        source.observe(handler, names)
        self._on_close.callback(source.unobserve, handler, names)

    def _text(self) -> str:
        """The values on show, the same on every run: nbval compares this."""
        raise NotImplementedError

    def _picture(self) -> Image | None:
        """What readers without a kernel see."""
        return None

    def _tab_turned(self, is_open: bool) -> None:
        """Called when its tab in a workbench is opened or left. The tab that is left hears first."""

    def _show_error(self, error: BaseException, request: str | None = None) -> None:
        """Show an error in the view that sent `request`, or in all of them."""
        self.send({"type": "error", "id": request, "message": error_text(error)})

    def _handling(self) -> AbstractContextManager[None]:
        """Surrounds each command. The reply is sent after it."""
        return nullcontext()

    def _dispatch(self, _widget: object, message: dict[str, Any], buffers: Sequence[Buffer]) -> None:
        try:
            handler = getattr(type(self), f"_{message.get('command')}", None)
            if handler is None or not hasattr(handler, "is_command"):
                raise InvalidError(f"{type(self).__name__} has no command {message.get('command')!r}")
            with self._handling():
                result = handler(self, **message.get("args", {}), **({"buffers": buffers} if buffers else {}))
            if isinstance(result, Future):
                result.add_done_callback(partial(self._reply_later, message))
            else:
                self._reply(message, result)
        except Exception as error:
            # An error raised in a handler reaches no cell.
            self._show_error(error, message.get("id"))

    def _reply_later(self, message: dict[str, Any], done: Future[Any]) -> None:
        if error := done.exception():
            self._show_error(error, message.get("id"))
        else:
            self._reply(message, done.result())

    def _reply(self, message: dict[str, Any], result: Any) -> None:
        if not message.get("quiet"):
            reply = result if isinstance(result, Reply) else Reply(result)
            self.send({"type": "reply", "id": message.get("id"), "data": reply.data}, list(reply.buffers))

    def __repr__(self) -> str:
        return self._text()

    def _repr_mimebundle_(self, **options: Any) -> tuple[dict[str, Any], dict[str, Any]] | None:
        bundle = super()._repr_mimebundle_(**options)
        if bundle is None:
            return None
        data, metadata = bundle
        data["text/plain"] = self._text()
        picture = self._picture()
        if picture is not None:
            data["image/png"] = png_text(picture)
        return data, metadata
