version: "2"
run:
  build-tags: [interop]
  allow-parallel-runners: true
linters:
  default: standard
  disable: [govet] # .ci/lint runs go vet itself
  enable:
    - bodyclose
    - copyloopvar
    - errorlint
    - misspell
    - nolintlint
    - unconvert
    - usetesting
  settings:
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    presets: [std-error-handling]
formatters:
  enable: [gofmt]
