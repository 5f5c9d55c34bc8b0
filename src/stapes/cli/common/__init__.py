"""What commands share: options, output, and working through many inputs."""
