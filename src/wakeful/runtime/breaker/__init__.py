"""Holding the calls of a service that keeps failing, and letting them go again.

A worker keeps a `tally` of how tries end. At each poll its `gates` weigh that by the `rules` into one row for the
service, which all workers share. The calls behind a gate are leased only by `admission`.
"""
