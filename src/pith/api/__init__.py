"""Pith as a library. `pith` exports these names."""

from pith.api.compacting import Compacted as Compacted
from pith.api.compacting import Summarize as Summarize
from pith.api.session import Session as Session
from pith.errors import ConfigError as ConfigError
from pith.errors import PithError as PithError
from pith.errors import SessionError as SessionError
from pith.errors import SummaryError as SummaryError
from pith.errors import TooLongError as TooLongError
from pith.recall.finding import Hit as Hit
