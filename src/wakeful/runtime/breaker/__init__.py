"""Holding the calls of a service that keeps failing, and letting them go again.

It is a circuit breaker. A worker tallies how tries end (`observations`). At each poll it works that, by the `policy`,
into one row for the service, which all workers share (`breakers`). The calls behind a tripped breaker are leased only
by `admission`. The stored state "open" means open to calls; a tripped breaker is "held" or "releasing".
"""
