"""Checking, comparing and explaining fitted models."""
