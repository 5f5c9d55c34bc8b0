"""What every bench reports with: intervals, tables, plots and the HTML page."""
