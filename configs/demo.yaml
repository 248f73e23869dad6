# `make demo` runs with every feature on. The demo's events have the attr surface.
stats:
  horizons: [1h, 24h, 7d, 30d, all]
  dimensions: {surface: [home, search, related]}
  of: [video, author, user]
  viewers: true
