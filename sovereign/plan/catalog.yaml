# Hetzner's offer.

# The network zone of each location.
zones:
  fsn1: eu-central
  nbg1: eu-central
  hel1: eu-central
  ash: us-east
  hil: us-west
  sin: ap-southeast

# Each line has a size's name, its cores, its memory in GB, and its disk in GB.
families:
  - locations: fsn1 nbg1 hel1
    sizes: |
      cx23    2    4   40
      cx33    4    8   80
      cx43    8   16  160
      cx53   16   32  320
  - locations: fsn1 nbg1 hel1
    sizes: |
      cax11   2    4   40
      cax21   4    8   80
      cax31   8   16  160
      cax41  16   32  320
  - locations: fsn1 nbg1 hel1 sin
    sizes: |
      cpx12   1    2   40
      cpx22   2    4   80
      cpx32   4    8  160
      cpx42   8   16  320
      cpx52  12   24  480
      cpx62  16   32  640
  - locations: ash hil
    sizes: |
      cpx11   2    2   40
      cpx21   3    4   80
      cpx31   4    8  160
      cpx41   8   16  240
      cpx51  16   32  360
  - locations: fsn1 nbg1 hel1 ash hil sin
    sizes: |
      ccx13   2    8   80
      ccx23   4   16  160
      ccx33   8   32  240
      ccx43  16   64  360
      ccx53  32  128  600
      ccx63  48  192  960

# The most services and the most targets.
load_balancers:
  lb11: [5, 25]
  lb21: [15, 75]
  lb31: [30, 150]

# Net euros a month in the European locations, as third parties listed them.
prices_date: September 2026
prices:
  cx23: 5.49
  cx33: 8.49
  cx43: 15.99
  cx53: 29.49
  cax21: 10.49
  cax31: 20.99
  cpx12: 11.49
  cpx22: 19.49
  cpx32: 35.49
  cpx42: 69.49
  cpx52: 100.49
  cpx62: 129.99
  lb11: 7.49
  IPv4: 0.50
volume_price: 0.0572  # For each GB.
