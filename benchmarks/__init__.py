"""Speed and quality benchmarks against peer libraries. See docs/internals/benchmarks.md."""
