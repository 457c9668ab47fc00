"""Reading features and targets from the views: the dataset reader, its queries, and sampling."""
