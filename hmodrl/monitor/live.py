"""Shows an episode as it is played: in a window if there is a screen, and else in the terminal."""

import shutil
import time
from collections.abc import Iterator
from contextlib import closing
from typing import Any, TextIO

import numpy as np
from PIL import Image

from hmodrl.hierarchy.record import Moment, Player
from hmodrl.hierarchy.why import explain
from hmodrl.monitor.video import Dashboard

BAR = 20  # characters
MAX_SCENE = 52  # characters across


def show(player: Player, terminal: TextIO, fps: float) -> None:
    """Returns when the episode ends or the window is closed."""
    window = _window()
    shown: Any = _in_window(player, window) if window else _in_terminal(player, terminal)
    with closing(shown):
        due = time.monotonic()
        for _ in shown:
            due = max(due + 1 / fps, now := time.monotonic())
            time.sleep(due - now)


def _window() -> Any:
    try:
        import tkinter
    except ImportError:
        return None
    try:
        return tkinter.Tk(className="hmodrl")
    except tkinter.TclError:
        return None


def _in_window(player: Player, window: Any) -> Iterator[None]:
    from tkinter import Label

    from PIL.ImageTk import PhotoImage

    label = Label(window, border=0)
    label.pack()
    window.protocol("WM_DELETE_WINDOW", window.withdraw)
    try:
        for image in map(Dashboard(player), player):
            photo: Any = PhotoImage(image, master=window)
            label.configure(image=photo)
            window.update()
            if window.state() == "withdrawn":
                return
            yield
    finally:
        window.destroy()


def _in_terminal(player: Player, terminal: TextIO) -> Iterator[None]:
    """A pipe or a file gets the text alone, one step after another."""
    redraws, earned = terminal.isatty(), 0.0
    terminal.write("\x1b[2J" * redraws)
    for step, moment in enumerate(player):
        lines = [f"step {step}   return {earned:.4g}", *_bars(player, moment)]
        if redraws:
            columns, rows = shutil.get_terminal_size()
            lines = [line[:columns] for line in lines[: rows - 1]]
            if moment.frame is not None and (room := rows - len(lines) - 1) >= 4:
                lines = _blocks(moment.frame, min(columns, MAX_SCENE), room) + lines
            terminal.write("\x1b[H" + "".join(f"\x1b[K{line}\n" for line in lines))
        else:
            terminal.write("\n".join(lines) + "\n\n")
        terminal.flush()
        earned += moment.step.transition.reward.sum()
        yield


def _bars(player: Player, moment: Moment) -> Iterator[str]:
    for layer, reason in explain(player.recorder.names, moment.step.traces, 0).items():
        yield _printable(f"{layer} → {reason.output}")
        width = max(map(len, reason.values))
        for name, threshold in reason.thresholds.items():
            filled = round(BAR * reason.accumulators.get(name, name == reason.winner))
            bar = ["█" if cell < filled else "·" for cell in range(BAR)]
            if reason.accumulators and threshold <= 1:
                bar[min(int(BAR * threshold), BAR - 1)] = "|"
            state = "closed" if threshold > 1 else "fired" * (name in reason.fired)
            yield _printable(f" {'>' if name == reason.winner else ' '} {name:{width}} {''.join(bar)} {state}")


def _printable(text: str) -> str:
    """A name must not steer the terminal."""
    return "".join(char if char.isprintable() else "?" for char in text)


def _blocks(frame: np.ndarray, columns: int, rows: int) -> list[str]:
    """The picture in half blocks: two pixels to a character."""
    image = Image.fromarray(frame)
    image.thumbnail((columns, 2 * rows), Image.Resampling.NEAREST, None)
    pixels = np.asarray(image).tolist()
    return [
        "".join("\x1b[38;2;{};{};{};48;2;{};{};{}m▀".format(*a, *b) for a, b in zip(upper, lower, strict=True))
        + "\x1b[0m"
        for upper, lower in zip(pixels[::2], pixels[1::2], strict=False)
    ]
