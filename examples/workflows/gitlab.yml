# Save this as .gitlab-ci.yml. The project's `test` extra has to install tensorbaton. HISTORY_TOKEN is a project
# access token with the scope write_repository, kept as a masked and protected CI/CD variable.

workflow:
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
    - if: $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH

default:
  image: python:3.12

test:
  variables:
    GIT_DEPTH: "0"
  # Each step runs even if an earlier one failed, so that the failure is recorded and shown.
  script:
    - pip install -e ".[test]"
    # If pytest dies, the empty file says so on the page.
    - mkdir -p tensorbaton-results && touch tensorbaton-results/tests.xml
    - pytest --benchmark-disable --junitxml tensorbaton-results/tests.xml || FAILED=1
    # A first push has no base, and is only timed.
    - BASE="${CI_MERGE_REQUEST_DIFF_BASE_SHA:-$CI_COMMIT_BEFORE_SHA}"
    - git cat-file -e "$BASE^{commit}" || BASE=HEAD
    - tensorbaton gate "$BASE" --json tensorbaton-results/gate.json --junit gate.xml || FAILED=1
    - |
      if [ "$CI_COMMIT_BRANCH" = "$CI_DEFAULT_BRANCH" ]; then
        REMOTE="$CI_SERVER_PROTOCOL://history:$HISTORY_TOKEN@$CI_SERVER_FQDN/$CI_PROJECT_PATH.git"
        tensorbaton record tensorbaton-results --complete --branch benchmark-history --remote "$REMOTE" || FAILED=1
        tensorbaton report tensorbaton-history tensorbaton-results
      fi
    - test -z "$FAILED"
  artifacts:
    when: always
    paths: [tensorbaton-report]
    reports:
      junit: [tensorbaton-results/tests.xml, gate.xml]

publish:
  stage: deploy
  rules:
    - if: $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH
      when: always
  script:
    - test -f tensorbaton-report/index.html
  pages:
    publish: tensorbaton-report
  artifacts:
    paths: [tensorbaton-report]
