"""What the stack tells its functions through their environment, and the CLI through its outputs."""

from collections.abc import Mapping

from msgspec import Struct, convert

MAIN, EMAIL, CENTRAL = "main", "e-mail", "central"  # The channels. The outbox stores these names.


class Settings(Struct, frozen=True, rename="pascal"):
    """Each field is a stack output in Pascal case, and a variable such as `UNDRIFT_TABLE_NAME`."""

    stack_name: str
    table_name: str
    topic_arn: str
    queue_url: str
    role_arn: str
    retention_days: int = 400
    read_only: bool = False
    email_topic_arn: str = ""
    central_topic_arn: str = ""
    dead_letter_queue_url: str = ""
    guard_clusters: str = ""
    trust: str = ""  # This and the mode are given to the clusters that those select, when they are adopted.
    mode: str = "protect"

    @classmethod
    def from_outputs(cls, outputs: Mapping[str, str]) -> "Settings":
        return convert(dict(outputs), cls, strict=False)

    @classmethod
    def from_environment(cls, environ: Mapping[str, str]) -> "Settings":
        named = {name.removeprefix("UNDRIFT_"): v for name, v in environ.items() if name.startswith("UNDRIFT_")}
        return cls.from_outputs({name.title().replace("_", ""): value for name, value in named.items()})

    @property
    def topics(self) -> dict[str, str]:
        """The ARN of each channel that is set up."""
        arns = {MAIN: self.topic_arn, EMAIL: self.email_topic_arn, CENTRAL: self.central_topic_arn}
        return {channel: arn for channel, arn in arns.items() if arn}

    @property
    def partition(self) -> str:
        return self.topic_arn.split(":")[1]

    @property
    def region(self) -> str:
        return self.topic_arn.split(":")[3]

    @property
    def account(self) -> str:
        return self.topic_arn.split(":")[4]
