# NOT BUILT: this recipe has not been built or run. See docs/usage.md.
#
#     docker build -f containers/Dockerfile -t hipposeg .

FROM python:3.12-slim

# The CPU build of torch comes first, or pip would fetch gigabytes of CUDA.
RUN pip install --no-cache-dir torch --index-url https://download.pytorch.org/whl/cpu

COPY pyproject.toml README.md LICENSE NOTICE /opt/hipposeg/
COPY hipposeg /opt/hipposeg/hipposeg
# Only the named models: the folder also has weights that are not free for every use.
COPY models/decathlon*.safetensors models/freesurfer*.safetensors /opt/hipposeg/models/
COPY models/harvard*.safetensors models/intracranial*.safetensors /opt/hipposeg/models/
RUN pip install --no-cache-dir /opt/hipposeg

# With --user there is no home folder, and matplotlib needs one for its font cache.
ENV HOME=/tmp
WORKDIR /data
ENTRYPOINT ["hipposeg"]
CMD ["--help"]
