"""The control: SAC with whatever the preset gives every method, and no loss of its own."""

from t2rd_core.learning.method import Method

METHOD = Method
