# Tests each change, and publishes each tag. docs/internals/releasing.md describes it.
name: CI

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0 # the last release is taken from the history
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
          cache: pip
          cache-dependency-path: constraints.txt
      - uses: actions/cache@v4
        with:
          path: ~/.cache/nrt-operator-sandbox
          key: sandbox-${{ hashFiles('sandbox/cache.py') }}
      - name: Allow the sandbox its user namespaces
        run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - run: make test

  release:
    if: github.ref_type == 'tag'
    needs: test
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    permissions:
      contents: write
      packages: write
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - uses: azure/setup-helm@v4
      - uses: docker/setup-qemu-action@v3
      - uses: docker/setup-buildx-action@v3
      - name: Name the image and the chart
        run: |
          owner="ghcr.io/${GITHUB_REPOSITORY_OWNER,,}"  # a registry takes lower case only
          {
            echo "IMAGE=$owner/nrt-operator"
            echo "CHARTS=oci://$owner/charts"
            echo "VERSION=${GITHUB_REF_NAME#v}"
          } >>"$GITHUB_ENV"
      - name: Build the files, which fails unless the tag has the project's version
        run: make dist IMAGE="$IMAGE" TAG="$GITHUB_REF_NAME"
      - name: Log in
        env:
          TOKEN: ${{ github.token }}
        run: |
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$TOKEN"
          helm registry login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$TOKEN"
      - name: Push the image
        run: |
          docker buildx build --platform linux/amd64,linux/arm64 --tag "$IMAGE:$VERSION" --push \
            --label "org.opencontainers.image.source=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" \
            --label "org.opencontainers.image.version=$VERSION" \
            --label "org.opencontainers.image.revision=$GITHUB_SHA" .
      - name: Push the chart
        run: helm push "dist/nrt-operator-$VERSION.tgz" "$CHARTS"
      - name: Publish the files
        env:
          GH_TOKEN: ${{ github.token }}
        run: gh release create "$GITHUB_REF_NAME" dist/* --verify-tag --generate-notes
