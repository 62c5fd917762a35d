"""The feeder that each consumer is judged by."""

from chakra_tui.consumers.feeder import FEEDERS

UPSTREAM_FEEDER = FEEDERS["window"]
SIMULATOR_FEEDER = FEEDERS["v3"]
