"""An episode as moving pictures: the environment, with each module's accumulator and threshold beside it."""

import io
from collections.abc import Iterable, Iterator

import numpy as np
from PIL import Image, ImageDraw

from hmodrl.hierarchy.layer import Trace
from hmodrl.hierarchy.record import Moment, Player
from hmodrl.hierarchy.why import label
from hmodrl.monitor.canvas import write
from hmodrl.monitor.palette import FAINT, INK, MUTED, PAPER, TRACK, module_colours, tint

FRAMES_PER_SECOND = 10
SCENE = 400  # pixels, at most, along either side of the environment's picture
MARGIN, PANEL, NAME, ROW, HEADING, STRIP = 16, 380, 116, 26, 32, 48
MAX_ROWS = 12  # of a layer with more modules, a picture shows the page of rows that holds the winner
STRIP_STEP = 4  # pixels


def scene(frame: np.ndarray) -> Image.Image:
    """The environment's picture, made smaller or larger by a whole factor, which keeps its edges sharp."""
    image = Image.fromarray(frame)
    if max(image.size) > SCENE:
        return image.reduce(-(-max(image.size) // SCENE))
    factor = SCENE // max(image.size)
    return image.resize((image.width * factor, image.height * factor), Image.Resampling.NEAREST)


class Dashboard:
    """Draws the moments of one episode, which it is given in order."""

    def __init__(self, player: Player) -> None:
        self.names = player.recorder.names
        self.colours = module_colours(self.names)
        self._scene: Image.Image | None = None
        self._strip = Image.new("RGB", (PANEL, 12), TRACK)
        self._steps, self._return = 0, 0.0

    def __call__(self, moment: Moment) -> Image.Image:
        if moment.frame is not None and (self._scene or not self._steps):
            new = scene(moment.frame)
            self._scene = new.resize(self._scene.size) if self._scene else new
        width, height = self._scene.size if self._scene else (-MARGIN, 0)
        needed = sum(HEADING + ROW * min(len(x.modules), MAX_ROWS) for x in self.names.values()) + STRIP
        image = Image.new("RGB", (width + PANEL + 3 * MARGIN, max(height, needed) + 2 * MARGIN), PAPER)
        if self._scene:
            image.paste(self._scene, (MARGIN, (image.height - height) // 2))
        x, y = width + 2 * MARGIN, MARGIN - 8
        for layer, trace in moment.step.traces.items():
            y = self._layer(image, x, y, layer, trace)
        self._history(image, x, self.colours[layer][trace.winner[0]])
        self._steps += 1
        self._return += moment.step.transition.reward.sum()
        return image

    def _layer(self, image: Image.Image, x: int, y: int, layer: str, trace: Trace) -> int:
        (modules, outputs), winner = self.names[layer], trace.winner[0]
        end = write(image, x, y + 19, layer, MUTED, 13, room=150)
        end = write(image, end + 6, y + 19, "→", MUTED, 13)
        write(image, end + 6, y + 19, label(outputs, trace.output[0]), INK, 13, bold=True, room=190)
        draw, start = ImageDraw.Draw(image), winner - winner % MAX_ROWS
        left, span = x + NAME, PANEL - NAME - 8
        for row, index in enumerate(range(len(modules))[start : start + MAX_ROWS]):
            top, colour = y + HEADING + row * ROW, self.colours[layer][index]
            threshold, wins = trace.thresholds[0, index], bool(index == winner)
            if wins:
                draw.rounded_rectangle((x, top, x + PANEL - 1, top + ROW - 2), 5, tint(colour, 0.14))
            ink = colour if wins else INK if threshold <= 1 else MUTED
            write(image, x + 8, top + 12, modules[index], ink, 14, wins, NAME - 14)
            draw.rectangle((left, top + 7, left + span, top + 17), PAPER if wins else TRACK)
            level = wins if trace.accumulators is None else np.clip(trace.accumulators[0, index], 0, 1)
            if level > 0:
                strength = 1 if wins else 0.5 if threshold <= 1 else 0.2
                draw.rectangle((left, top + 7, left + int(span * level), top + 17), tint(colour, strength))
            if threshold > 1:
                write(image, left + span - 3, top + 12, "closed", MUTED, 10, right=True)
            elif trace.accumulators is not None:
                mark = left + int(span * max(threshold, 0))
                draw.rectangle((mark - 1, top + 3, mark, top + 21), INK)
        return y + HEADING + ROW * min(len(modules), MAX_ROWS)

    def _history(self, image: Image.Image, x: int, colour: str) -> None:
        """Who acted lately in the lowest layer. A cursor sweeps the strip, so that little changes per frame."""
        at, y = self._steps * STRIP_STEP % PANEL, image.height - MARGIN - self._strip.height
        self._strip.paste(TRACK, (at, 0, at + 4 * STRIP_STEP, 12))
        self._strip.paste(colour, (at, 0, at + STRIP_STEP, 12))
        image.paste(self._strip, (x, y))
        write(image, x, y - 13, "in control", MUTED, 12)
        end = x + PANEL
        write(image, end - 190, y - 13, f"step {self._steps}", MUTED, 12)
        write(image, end, y - 13, f"return {self._return:.4g}", INK, 12, right=True)

    def palette(self) -> Image.Image:
        """256 colours for a whole video: the panel's, the first scene's, and a coarse cube for any others."""
        series = list(dict.fromkeys(colour for layer in self.colours.values() for colour in layer))
        colours = [tint(colour, 1) for colour in (PAPER, TRACK, FAINT, MUTED, INK)]
        colours += [tint(INK, strength / 10) for strength in range(2, 10)]
        colours += [tint(colour, strength) for colour in series for strength in (0.14, 0.2, 0.5, 0.75, 1)]
        colours += [tuple(85 * np.array(corner)) for corner in np.ndindex(4, 4, 4)]
        flat = [int(channel) for colour in colours for channel in colour]
        if self._scene:
            flat += self._scene.quantize(256 - len(colours), Image.Quantize.MAXCOVERAGE).getpalette() or []
        palette = Image.new("P", (1, 1))
        palette.putpalette(flat[:768])
        return palette


def pictures(player: Player, moments: Iterable[Moment]) -> Iterator[Image.Image]:
    """A picture of each of the player's `moments`, all in one palette."""
    dashboard, palette = Dashboard(player), None
    for image in map(dashboard, moments):
        palette = palette or dashboard.palette()
        yield image.quantize(palette=palette, dither=Image.Dither.NONE)


def gif(frames: list[Image.Image], fps: float = FRAMES_PER_SECOND, small: bool = True) -> bytes:
    """`small` takes longer."""
    file, pause = io.BytesIO(), max(1000 / fps, 20)  # browsers slow down a shorter pause
    frames[0].save(file, "GIF", save_all=True, append_images=frames[1:], duration=pause, loop=0, optimize=small)
    return file.getvalue()
