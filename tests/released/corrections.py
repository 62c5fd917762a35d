"""Recorded results that were wrong, and what is right. docs/upgrading.md tells users of each."""


def corrected(answer):
    line = answer["line"]
    if line.startswith("diff feeder/diamond.et feeder/duplicate_id.et"):
        # The pairing followed Python's hash seed, so only this much was ever certain.
        return answer | {"json": [{"same": False}]}
    if line.startswith("check feeder/attr_ranges.et"):
        # Values that `fix` can retype were folded with those that it cannot, under one advice.
        del answer["json"][0]["findings"]
    return answer
