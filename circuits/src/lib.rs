//! Sumac's circuits and the API that apps are written against.
