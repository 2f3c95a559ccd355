"""How tokens move: transitions, gateways, boundary events, loops, faults and termination."""
