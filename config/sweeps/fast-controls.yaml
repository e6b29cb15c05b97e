# The controls of the shipped reach policy.
format_version: 1
variants:
  sac: {method: sac}
  sac on plain: {method: sac, look: plain, paired: false}
