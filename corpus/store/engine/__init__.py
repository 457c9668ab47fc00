"""Connections, transactions, upgrades and recovery."""
