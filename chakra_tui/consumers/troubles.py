"""Everything that can keep ASTRA-sim from finishing. A variant of some rule explains each."""

from enum import Enum, auto


class Trouble(Enum):
    # At the start.
    TOO_FEW_RANKS = auto()
    NO_FILE = auto()
    MISNAMED_FILE = auto()
    UNREADABLE_FILE = auto()
    MALFORMED_GROUPS = auto()
    REFUSED_GROUP_KEY = auto()
    COMPRESSED = auto()
    NO_NODES = auto()
    ABSENT_DATA_PARENT = auto()
    ABSENT_CONTROL_PARENT = auto()
    # When a node is issued.
    UNKNOWN_TYPE = auto()
    METADATA_NODE = auto()
    MEMORY_NODE = auto()
    COMMUNICATION_ON_CPU = auto()
    MISSING_ATTRIBUTE = auto()
    MISTYPED_ATTRIBUTE = auto()
    MISTYPED_DIMENSIONS = auto()
    UNSUPPORTED_COLLECTIVE = auto()
    WORDY_GROUP_NAME = auto()
    UNLISTED_GROUP = auto()
    OUTSIDE_GROUP = auto()
    GROUP_OF_ONE = auto()
    TINY_ALL_GATHER = auto()
    IDLE_DIMENSION = auto()
    WRONG_OWN_RANK = auto()
    EMPTY_MESSAGE = auto()
    NEGATIVE_TAG = auto()
    IMPOSSIBLE_PEER = auto()
    # Seen only in a run.
    CYCLE = auto()
    FREED_BY_INVALID_NODE = auto()
    ABSENT_SENDER = auto()
    ABSENT_MEMBER = auto()
    NO_MATCHING_SEND = auto()
    COLLECTIVES_DIFFER = auto()
    DEADLOCK = auto()
    DEFAULT_GROUP_COUNTER = auto()
    STATISTICS_ERROR = auto()
