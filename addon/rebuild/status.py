"""How one modifier's result stands, in one depsgraph."""

import enum
from dataclasses import dataclass, field
from typing import Any

from microtess import Settings, core
from microtess.errors import Cancelled
from microtess.plan import Planning, budget_warning, outcome_warnings

from ..inputs.cage_reader import CageReader
from ..inputs.scene import SceneInputs
from ..modifier import binding
from ..modifier.hidden import Pair
from ..modifier.tables import Source
from .stages import Gathered, StageCache


class State(enum.Enum):
    NEW = enum.auto()
    HIDDEN = enum.auto()
    """The modifier or its object is switched off, or is not in this view layer."""
    CURRENT = enum.auto()
    DRAFT = enum.auto()
    """A lighter mesh or the GPU preview stands in until editing pauses."""
    FROZEN = enum.auto()
    PLANNING = enum.auto()
    """The core is at work behind the window, which still shows the previous result."""
    CANCELLED = enum.auto()
    FAILED = enum.auto()


@dataclass(frozen=True)
class PendingPlan:
    planning: Planning
    wanted: tuple[int, int]
    """The key of the fill's inputs, and the budget that is wanted in the end."""
    budget: int
    """That of this plan, which is lower for a draft."""
    started: float


def message_of(error: Exception) -> str:
    return core.OUT_OF_MEMORY if isinstance(error, MemoryError) else str(error)


@dataclass
class Status:
    """Others only read this. It is written by its own methods, and by update.py and reading.py."""

    cache: StageCache
    reader: CageReader = field(default_factory=CageReader)
    state: State = State.NEW
    error: str = ""
    notes: list[str] = field(default_factory=list)
    outdated: dict[str, str] = field(default_factory=dict)
    """What the Update operator would record, with a sentence on each."""
    settings: Settings | None = None
    """What the last update read; None from the point where it failed."""
    scene: SceneInputs | None = None
    inputs: Gathered | None = None
    pose_identity: str | None = None
    is_rigid: bool = False
    """Whether only an edit can move the cage, after which the result is made anew."""
    posed_model: tuple[int, ...] | None = None
    """See `stack.posed_model`. It is None unless the result serves every pose."""
    pending: PendingPlan | None = None
    """A cancelled plan stays here, so that the same work is not begun again unasked."""
    source: Source = Source.NONE
    metadata: dict[str, Any] = field(default_factory=dict)
    """That of the result which is shown, and its numbers of `vertices` and `faces`."""

    @property
    def planning(self) -> Planning | None:
        return self.pending.planning if self.pending and self.state is State.PLANNING else None

    @property
    def is_unbound(self) -> bool:
        return bool(self.metadata.get("unbound"))

    @property
    def is_light(self) -> bool:
        """Whether a render would get a finer mesh than the one that is shown."""
        settings = self.scene.settings if self.scene else None
        if settings is None or not self.metadata:
            return False
        lowered = self.metadata["limited"] and self.metadata["budget"] < settings.max_triangles
        return bool(lowered or (settings.uses_view and settings.view == "viewport"))

    @property
    def budget_note(self) -> str:
        """How a budget has lowered the density, if one has."""
        if not self.metadata.get("limited") or not self.settings:
            return ""
        triangles, scale, budget = (
            self.metadata[name] for name in ("triangles", "density_scale", "budget")
        )
        if budget >= self.settings.max_triangles:
            return budget_warning(triangles, scale, budget)
        share = f"The viewport shows {100 * scale:.2g}% of the density"
        if self.state is State.DRAFT:
            return f"{share} until editing pauses."
        return f"{share}. Renders, and Apply and Export in the sidebar, get all of it."

    @property
    def warnings(self) -> list[str]:
        """What the user should know of the result, short of an error."""
        return [
            *filter(None, [self.budget_note]),
            *outcome_warnings(self.metadata),
            *self.notes,
            *self.outdated.values(),
        ]

    @property
    def message(self) -> str:
        """The one thing that the modifier's own panel says."""
        if self.state is State.PLANNING:
            return "Working; this is still the previous result."
        return self.error or next(iter(self.outdated.values()), self.budget_note)

    def forget_inputs(self) -> None:
        self.settings = self.scene = self.inputs = self.posed_model = None
        self.notes, self.outdated = [], {}

    def show(self, source: Source, pair: Pair, is_draft: bool, is_lighter: bool) -> None:
        """`is_lighter` says that the result was made for a lower budget than the lasting one."""
        mesh = pair.result.data
        self.source = source
        self.metadata = binding.read_metadata(pair.binding.data)
        self.metadata |= {"vertices": len(mesh.vertices), "faces": len(mesh.polygons)}
        lacks_normals = is_draft and self.metadata.get("turned_normals")
        lacks_triangles = is_lighter and self.metadata["limited"]
        self.enter(State.DRAFT if lacks_normals or lacks_triangles else State.CURRENT)

    def rest(self, state: State) -> None:
        """For the states in which no result is needed."""
        self.drop_plan()
        self.forget_inputs()
        self.source, self.metadata = Source.NONE, {}
        self.enter(state)

    def enter(self, state: State) -> None:
        """For the states that are no error."""
        self.state = state
        self.error = ""

    def fail(self, error: Exception) -> None:
        self.state = State.CANCELLED if isinstance(error, Cancelled) else State.FAILED
        self.error = message_of(error)
        # A traceback in a cycle would hold large arrays, and the calling script's open files.
        cause: BaseException | None = error
        while cause:
            cause = cause.with_traceback(None).__context__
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
