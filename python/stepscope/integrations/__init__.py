"""Adapters for training frameworks: ``lightning``, ``transformers``, ``deepmd``, ``megatron``."""
