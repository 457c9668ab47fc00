"""The offline sample: simplified scores, synthetic performances and rules learned on them."""

lazy from corpus.demo.run import run_demo, write_demo_files

__all__ = ["run_demo", "write_demo_files"]
