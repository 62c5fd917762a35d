"""A dry run of ASTRA-sim's scheduling, without its network."""
