"""The routes for programs: `/v1` takes what sensors send, and `/api/v1` shows and steers the fleet."""
