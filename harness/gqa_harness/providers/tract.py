"""`tract`: Sonos's inference engine, on the CPU."""

from .choice import Choice
from .gaps import Gap
from .hosted import Hosted

GAPS: tuple[Gap, ...] = ()


def create(choice: Choice) -> Hosted:
    return Hosted(
        choice,
        family="tract",
        runtime="tract",
        remedy="Install it with: pip install tract",
        traits=frozenset({"own_wording"}),
        gaps=GAPS,
        package="tract",
        oldest="0.23",
        standard_only=True,
    )
