# What a streaming job needs, and a service account that can use those things and no others.

terraform {
  required_version = ">= 1.5"
  required_providers {
    google = {
      source  = "hashicorp/google"
      version = ">= 6.0, < 8.0"
    }
  }
}

provider "google" {
  project = var.project
  region  = var.region
}

variable "project" {
  type = string
}

variable "region" {
  type = string
}

variable "name" {
  description = "The start of every resource's name."
  type        = string
  default     = "sihd"
}

variable "bigquery" {
  description = "Make a dataset for --bigquery_dataset."
  type        = bool
  default     = false
}

variable "timestamp_attribute" {
  description = "Allow --timestamp_attribute, for which Dataflow makes a subscription of its own to follow event time."
  type        = bool
  default     = false
}

locals {
  worker = "serviceAccount:${google_service_account.worker.email}"
}

resource "google_service_account" "worker" {
  account_id   = "${var.name}-worker"
  display_name = "sihd on Dataflow"
}

resource "google_project_iam_member" "worker" {
  project = var.project
  role    = "roles/dataflow.worker"
  member  = local.worker
}

resource "google_pubsub_topic" "readings" {
  name = "${var.name}-readings"
}

resource "google_pubsub_subscription" "readings" {
  name                       = "${var.name}-readings"
  topic                      = google_pubsub_topic.readings.id
  ack_deadline_seconds       = 60
  message_retention_duration = "604800s"
  expiration_policy {
    ttl = "" # never, or a month without a job would delete it
  }
}

resource "google_pubsub_subscription_iam_member" "read" {
  for_each     = toset(["roles/pubsub.subscriber", "roles/pubsub.viewer"])
  subscription = google_pubsub_subscription.readings.name
  role         = each.key
  member       = local.worker
}

resource "google_pubsub_topic" "output" {
  for_each = toset(["events", "alerts", "assignments"])
  name     = "${var.name}-${each.key}"
}

resource "google_pubsub_topic_iam_member" "publish" {
  for_each = google_pubsub_topic.output
  topic    = each.value.name
  role     = "roles/pubsub.publisher"
  member   = local.worker
}

resource "google_storage_bucket" "files" {
  name                        = "${var.project}-${var.name}"
  location                    = var.region
  uniform_bucket_level_access = true
  public_access_prevention    = "enforced"
  soft_delete_policy {
    retention_duration_seconds = 0 # every file is first a draft, which would be billed for a week
  }
}

resource "google_storage_bucket_iam_member" "write" {
  bucket = google_storage_bucket.files.name
  role   = "roles/storage.objectAdmin"
  member = local.worker
}

resource "google_artifact_registry_repository" "images" {
  repository_id = var.name
  location      = var.region
  format        = "DOCKER"
}

resource "google_artifact_registry_repository_iam_member" "pull" {
  repository = google_artifact_registry_repository.images.name
  location   = var.region
  role       = "roles/artifactregistry.reader"
  member     = local.worker
}

resource "google_bigquery_dataset" "tables" {
  count      = var.bigquery ? 1 : 0
  dataset_id = replace(var.name, "-", "_")
  location   = var.region
}

resource "google_bigquery_dataset_iam_member" "insert" {
  count      = var.bigquery ? 1 : 0
  dataset_id = google_bigquery_dataset.tables[0].dataset_id
  role       = "roles/bigquery.dataEditor"
  member     = local.worker
}

resource "google_project_iam_custom_role" "tracking" {
  count   = var.timestamp_attribute ? 1 : 0
  role_id = "${replace(var.name, "-", "_")}_tracking"
  title   = "Dataflow's tracking subscription"
  permissions = [
    "pubsub.subscriptions.consume",
    "pubsub.subscriptions.create",
    "pubsub.subscriptions.delete",
    "pubsub.subscriptions.get",
  ]
}

resource "google_project_iam_member" "tracking" {
  count   = var.timestamp_attribute ? 1 : 0
  project = var.project
  role    = google_project_iam_custom_role.tracking[0].id
  member  = local.worker
}

resource "google_pubsub_topic_iam_member" "attach" {
  count  = var.timestamp_attribute ? 1 : 0
  topic  = google_pubsub_topic.readings.name
  role   = "roles/pubsub.subscriber"
  member = local.worker
}

output "topic" {
  value = google_pubsub_topic.readings.id
}

output "subscription" {
  value = google_pubsub_subscription.readings.id
}

output "output_topics" {
  value = { for name, topic in google_pubsub_topic.output : name => topic.id }
}

output "bucket" {
  value = google_storage_bucket.files.url
}

output "image" {
  value = "${var.region}-docker.pkg.dev/${var.project}/${google_artifact_registry_repository.images.repository_id}/sihd"
}

output "service_account" {
  value = google_service_account.worker.email
}
