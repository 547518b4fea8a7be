"""What is reported about a gradient."""

from dataclasses import dataclass

from .._errors import Error


@dataclass(frozen=True)
class Alarm:
    """A gradient that failed its check. `rank` is `None` outside distributed training."""

    site: str
    step: int
    finding: str
    host: str
    rank: int | None

    def __str__(self) -> str:
        place = f"host {self.host}" if self.rank is None else f"rank {self.rank}, host {self.host}"
        return f"on {place}, at step {self.step}, the gradient norm of {self.site} {self.finding}"


class SilentDataCorruption(Error, RuntimeError):
    """A backward pass computed a gradient that is probably wrong."""

    @property
    def alarms(self) -> tuple[Alarm, ...]:
        """The first alarm of each rank that had one."""
        return self.args

    def __str__(self) -> str:
        return "silent data corruption is suspected: " + "; ".join(map(str, self.args))
