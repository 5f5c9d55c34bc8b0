"""From stored clips to verdicts, baselines and alarms."""
