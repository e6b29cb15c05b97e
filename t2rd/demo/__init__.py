"""`t2rd demo`: the controller on a simulated arm, in a web page."""
