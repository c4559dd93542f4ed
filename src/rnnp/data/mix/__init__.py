"""The wide mix of noisy episodes on which Sieve trains. docs/sieve.md has its table."""
