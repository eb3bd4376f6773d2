"""Works out the reader options and the columns of data files."""
