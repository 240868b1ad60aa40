"""Where does the time go? By region, pass, rank and line."""
