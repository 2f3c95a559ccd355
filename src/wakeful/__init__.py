"""Wakeful: a durable process engine."""
