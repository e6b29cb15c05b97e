# Reach without T2RD's losses, and without domain randomisation of its looks as well.
format_version: 1
variants:
  sac: {method: sac}
  sac on plain: {method: sac, look: plain, paired: false}
