methods:
  - match: POST /orders
    effect: transactional
