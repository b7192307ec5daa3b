"""The dashboard's assistant: a model that calls MCPolly's operations and outside servers."""
