"""Find facial landmarks in scans: files and arrays in, landmarks out."""
