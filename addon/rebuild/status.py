"""How one modifier's result stands, in the viewport or in renders."""

import enum
from dataclasses import dataclass, field

from microtess import Settings, core
from microtess.errors import Cancelled
from microtess.plan import Planning

from ..inputs.cage_reader import CageReader
from ..inputs.relief import NeedsBake, Part
from ..inputs.scene import SceneInputs
from .stages import StageCache


class State(enum.Enum):
    NEW = enum.auto()
    CURRENT = enum.auto()
    FROZEN = enum.auto()
    PLANNING = enum.auto()
    """The core is at work behind the window, which still shows the previous result."""
    CANCELLED = enum.auto()
    NEEDS_BAKE = enum.auto()
    FAILED = enum.auto()


@dataclass(frozen=True)
class PendingPlan:
    planning: Planning
    wanted: tuple[int, int]
    """The key of the fill's inputs, and the budget."""
    started: float


def message_of(error: Exception) -> str:
    return core.OUT_OF_MEMORY if isinstance(error, MemoryError) else str(error)


@dataclass
class Status:
    """Others only read this. It is written by its own methods, and by update.py."""

    cache: StageCache
    reader: CageReader = field(default_factory=CageReader)
    state: State = State.NEW
    error: str = ""
    notes: list[str] = field(default_factory=list)
    outdated: dict[str, str] = field(default_factory=dict)
    """What the Update operator would record, with a sentence on each."""
    unbaked: list[Part] = field(default_factory=list)
    settings: Settings | None = None
    """What the last update read; None from the point where it failed."""
    scene: SceneInputs | None = None
    pose_identity: str | None = None
    pending: PendingPlan | None = None
    """A cancelled plan stays here, so that the same work is not begun again unasked."""

    @property
    def planning(self) -> Planning | None:
        return self.pending.planning if self.pending and self.state is State.PLANNING else None

    def enter(self, state: State) -> None:
        """For the states that are no error."""
        self.state = state
        self.error = ""

    def fail(self, error: Exception) -> None:
        states: dict[type, State] = {Cancelled: State.CANCELLED, NeedsBake: State.NEEDS_BAKE}
        self.state = states.get(type(error), State.FAILED)
        self.error = message_of(error)
        if self.state is not State.CANCELLED:
            self.drop_plan()

    def cancel(self) -> None:
        """Stops a plan at the user's wish."""
        if self.planning:
            self.planning.cancel()
            self.fail(Cancelled("The update was cancelled; change a setting or press Update."))

    def drop_plan(self) -> None:
        """Stops a plan that is no longer needed, and forgets a cancelled one."""
        if self.pending:
            self.pending.planning.cancel()
        self.pending = None
        if self.state in (State.PLANNING, State.CANCELLED):
            self.enter(State.NEW)
