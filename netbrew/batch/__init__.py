"""Classifying a whole dataset into a CSV file: the job behind `netbrew predict`."""
