"""Backup, restore, rebuild and repartition."""
