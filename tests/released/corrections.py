"""Recorded results that were wrong, and what is right. docs/upgrading.md tells users of each."""


def corrected(answer):
    return answer
