"""One deployment's clients and storage."""

from undrift.aws.clients import Aws
from undrift.settings import Settings
from undrift.storage.brake import Brake
from undrift.storage.incidents import History
from undrift.storage.outbox import Outbox
from undrift.storage.pauses import Pauses
from undrift.storage.queue import Queue
from undrift.storage.resources import Store
from undrift.storage.scopes import Scopes
from undrift.storage.sightings import Sightings
from undrift.storage.table import Table


class Runtime:
    def __init__(self, aws: Aws, settings: Settings) -> None:
        self.aws, self.settings, self.clock = aws, settings, aws.clock
        self.table = Table(aws, settings.table_name)
        self.store = Store(self.table)
        self.history = History(self.table, settings.retention_days)
        self.outbox = Outbox(self.table)
        self.scopes = Scopes(self.table)
        self.sightings = Sightings(self.table)
        self.pauses = Pauses(self.table)
        self.brake = Brake(self.table)
        self.queue = Queue(aws, settings.queue_url)
