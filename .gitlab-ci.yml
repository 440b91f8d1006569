# The `pages` job pushes the history with HISTORY_TOKEN: a project access token with the scope
# write_repository, kept as a masked and protected CI/CD variable.

workflow:
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
    - if: $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH

default:
  image: python:3.12

tox:
  stage: test
  timeout: 30 minutes
  script:
    - pip install tox && tox

gate:
  stage: test
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
  variables:
    GIT_DEPTH: "0"
  script:
    - pip install -e .
    - tensorbaton bench --against-ref "$CI_MERGE_REQUEST_DIFF_BASE_SHA" --markdown gate.md --junit gate.xml
  artifacts:
    when: always
    expose_as: benchmarks
    paths: [gate.md]
    reports:
      junit: gate.xml

measure:
  stage: test
  rules:
    - if: $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH
  script:
    - pip install -e .
    - tensorbaton run --out tensorbaton-report
  artifacts:
    when: always
    paths: [tensorbaton-report/results]

pages:
  stage: deploy
  needs: [measure]
  # A failed check fails the pipeline, and is still recorded and shown.
  rules:
    - if: $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH
      when: always
  script:
    - pip install -e .
    - HISTORY_REMOTE="$CI_SERVER_PROTOCOL://history:$HISTORY_TOKEN@$CI_SERVER_FQDN/$CI_PROJECT_PATH.git"
    - tensorbaton record tensorbaton-report/results --branch benchmark-history --remote "$HISTORY_REMOTE"
    - tensorbaton report tensorbaton-history --out public
    - tensorbaton export tensorbaton-report/results --junit results.xml
  artifacts:
    paths: [public]
    reports:
      junit: results.xml
