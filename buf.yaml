version: v2
modules:
  - path: proto/src/main/proto
  - path: demo-proto/src/main/proto
lint:
  use:
    - STANDARD
  # Each of these would rename part of the contract.
  except:
    - ENUM_VALUE_PREFIX
    - RPC_REQUEST_RESPONSE_UNIQUE
    - RPC_RESPONSE_STANDARD_NAME
    - SERVICE_SUFFIX
breaking:
  use:
    - FILE
